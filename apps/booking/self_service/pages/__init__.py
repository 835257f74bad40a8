"""The site's views. Each parses, makes one call and reports."""
