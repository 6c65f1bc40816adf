"""`to_python`: a model as the program that makes it."""
