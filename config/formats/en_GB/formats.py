DATETIME_FORMAT = "Y-m-d H:i:s e"  # Operators compare these with logs, to the second.
