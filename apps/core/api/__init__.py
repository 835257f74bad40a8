"""The base of every API route: keys, parsing, the error format and the schema."""
