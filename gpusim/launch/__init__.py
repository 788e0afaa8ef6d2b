"""A launch, its arguments, and the device memory that they point into."""
