"""Sends the same SQL to Skep and to a live Spark, and reports where values or types differ."""
