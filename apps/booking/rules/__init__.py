"""The rules that bind self-service users, kept for groups of rooms."""
