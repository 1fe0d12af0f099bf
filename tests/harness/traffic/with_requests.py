"""Usage: with_requests.py PROXY CA_FILE URL COUNT WIDTH"""

import sys
from concurrent.futures import ThreadPoolExecutor

import requests

proxy, ca_file, url, count, width = sys.argv[1:]
session = requests.Session()
session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=int(width)))


def fetch(_):
    try:
        sys.stdout.write(session.get(url, proxies={"https": proxy}, verify=ca_file).text)
    except requests.RequestException as error:
        print(error, file=sys.stderr)


with ThreadPoolExecutor(int(width)) as threads:
    list(threads.map(fetch, range(int(count))))
