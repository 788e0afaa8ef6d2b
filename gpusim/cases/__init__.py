"""Tables of measured launches, published or a user's own, for validate, features and learn."""
