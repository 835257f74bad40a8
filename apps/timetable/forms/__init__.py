"""Activities and terms as a person types them, and the catalogue that their forms work on."""
