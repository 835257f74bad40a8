"""Views of who has which room: the grids, clashes, what lies in closures, and utilisation."""
