"""Turn a trace into chunks for the engine: which code each warp runs, and what it touches."""
