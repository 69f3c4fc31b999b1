"""Mixed records against one outcome: fields, terms and models."""
