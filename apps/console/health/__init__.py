"""The verdict on each scope, worked out from evidence whenever it is asked for."""
