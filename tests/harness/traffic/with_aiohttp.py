"""Usage: with_aiohttp.py PROXY CA_FILE URL COUNT WIDTH"""

import asyncio
import ssl
import sys

import aiohttp

proxy, ca_file, url, count, width = sys.argv[1:]


async def fetch(session):
    try:
        async with session.get(url, proxy=proxy) as response:
            sys.stdout.write(await response.text())
    except aiohttp.ClientError as error:
        print(repr(error), file=sys.stderr)


async def main():
    pool = aiohttp.TCPConnector(limit=int(width), ssl=ssl.create_default_context(cafile=ca_file))
    async with aiohttp.ClientSession(connector=pool) as session:
        await asyncio.gather(*(fetch(session) for _ in range(int(count))))


asyncio.run(main())
