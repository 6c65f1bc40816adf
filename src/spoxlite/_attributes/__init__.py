"""A name and a payload. Later layers use `face`, and never an Attr's private members."""
