"""The judge of a run. It imports nothing of the product, so a fault there cannot excuse itself here."""
