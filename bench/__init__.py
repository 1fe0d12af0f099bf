"""Measures headgate beside other proxies. Start it with bench/run."""
