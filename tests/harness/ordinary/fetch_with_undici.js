// Usage: fetch_with_undici.js URL...  Fetches the URLs at once, and prints each body.
'use strict';

// Only recent releases of Node read https_proxy by themselves.
const { ProxyAgent, request } = require('undici');

const dispatcher = new ProxyAgent(process.env.https_proxy);

Promise.all(process.argv.slice(2).map(async (url) => {
  const { body } = await request(url, { dispatcher });
  console.log(await body.text());
})).then(() => dispatcher.close());
