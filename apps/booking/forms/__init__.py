"""What the forms of the console and of the self-service site share. Each site adds its own part."""
