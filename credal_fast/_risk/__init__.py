"""From MMD to statements about a model's risk."""
