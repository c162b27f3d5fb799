"""This package lays out published papers' tables, and judges their claims, from a report's results."""
