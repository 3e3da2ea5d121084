"""A state directory: joins the database to the model that it names."""
