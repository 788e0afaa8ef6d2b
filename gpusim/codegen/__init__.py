"""The model of ptxas: from PTX to scheduled machine operations, once for a kernel and device."""
