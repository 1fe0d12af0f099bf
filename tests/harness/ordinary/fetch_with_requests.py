"""Usage: fetch_with_requests.py URL...  Fetches the URLs at once, and prints each body."""

import sys
from concurrent.futures import ThreadPoolExecutor

import requests

with requests.Session() as session, ThreadPoolExecutor(len(sys.argv)) as pool:
    for response in pool.map(session.get, sys.argv[1:]):
        print(response.text)
