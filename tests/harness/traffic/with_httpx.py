"""Usage: with_httpx.py PROXY CA_FILE URL COUNT WIDTH. Speaks HTTP/2 if the origin does."""

import asyncio
import sys

import httpx

proxy, ca_file, url, count, width = sys.argv[1:]


async def fetch(client, room):
    try:
        async with room:
            sys.stdout.write((await client.get(url)).text)
    except httpx.HTTPError as error:
        print(repr(error), file=sys.stderr)


async def main():
    room = asyncio.Semaphore(int(width))
    transport = httpx.AsyncHTTPTransport(proxy=httpx.Proxy(proxy), verify=ca_file, http2=True)
    async with httpx.AsyncClient(transport=transport, timeout=None) as client:
        await asyncio.gather(*(fetch(client, room) for _ in range(int(count))))


asyncio.run(main())
