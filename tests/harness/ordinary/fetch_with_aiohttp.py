"""Usage: fetch_with_aiohttp.py URL...  Fetches the URLs at once, and prints each body."""

import asyncio
import sys

import aiohttp


async def fetch(session, url):
    async with session.get(url) as response:
        print(await response.text())


async def main():
    async with aiohttp.ClientSession(trust_env=True, raise_for_status=True) as session:
        await asyncio.gather(*(fetch(session, url) for url in sys.argv[1:]))


asyncio.run(main())
