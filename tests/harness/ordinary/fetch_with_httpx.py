"""Usage: fetch_with_httpx.py URL...  Fetches the URLs at once, and prints each body."""

import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

with httpx.Client() as client, ThreadPoolExecutor(len(sys.argv)) as pool:
    for response in pool.map(client.get, sys.argv[1:]):
        print(response.text)
