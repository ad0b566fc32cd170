"""Servers, stand-ins and synthetic data for the system tests. conftest.py offers them as fixtures."""
