"""The screens and forms that keep rooms, people and terms. Each side gives them its `Catalogue`."""
