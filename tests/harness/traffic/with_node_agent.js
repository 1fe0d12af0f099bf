// Usage: with_node_agent.js PROXY CA_FILE URL COUNT WIDTH. Node's own client, as axios uses it.
'use strict';

const fs = require('node:fs');
const http = require('node:http');
const https = require('node:https');
const { text } = require('node:stream/consumers');
const tls = require('node:tls');

const [proxy, caFile, url, count, width] = process.argv.slice(2);
const agent = new https.Agent({ keepAlive: true });
const ca = fs.readFileSync(caFile);
let left = Number(count);

agent.createConnection = ({ host, port }, done) => {
  http.request(proxy, { method: 'CONNECT', path: `${host}:${port}` })
    .on('connect', (_, socket) => done(null, tls.connect({ socket, host, ca })))
    .on('error', done)
    .end();
};

async function work() {
  while (left-- > 0) {
    await new Promise((resolve, reject) => https.get(url, { agent }, resolve).on('error', reject))
      .then(text)
      .then((body) => process.stdout.write(body), (error) => console.error(String(error)));
  }
}

Promise.all(Array.from({ length: Number(width) }, work)).then(() => agent.destroy());
