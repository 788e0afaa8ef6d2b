"""Questions that take many predictions: advice, closed forms and what-if studies."""
