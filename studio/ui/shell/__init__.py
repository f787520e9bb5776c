"""The main window, which creates the services and panels and connects them."""
