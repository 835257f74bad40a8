"""How a booking repeats: its rule, the dates that the rule gives, and the words for it."""
