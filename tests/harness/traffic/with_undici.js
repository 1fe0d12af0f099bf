// Usage: with_undici.js PROXY CA_FILE URL COUNT WIDTH
'use strict';

const fs = require('node:fs');
const { ProxyAgent, request } = require('undici');

const [uri, caFile, url, count, width] = process.argv.slice(2);
const dispatcher = new ProxyAgent({ uri, requestTls: { ca: fs.readFileSync(caFile) } });
const headersTimeout = 300_000; // the default of current releases; older ones wait 30 s
let left = Number(count);

async function work() {
  while (left-- > 0) {
    try {
      const { body } = await request(url, { dispatcher, headersTimeout });
      process.stdout.write(await body.text());
    } catch (error) {
      console.error(String(error));
    }
  }
}

Promise.all(Array.from({ length: Number(width) }, work)).then(() => dispatcher.close());
