"""What joins the backends' derivatives to torch's autograd. Importing a module of this package imports torch."""
