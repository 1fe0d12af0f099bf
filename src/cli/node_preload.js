// headgate run has every Node program load this first. Before 22.21 and 24.5 Node ignores the proxy
// variables, and later it still does for an agent that a program makes. This sends http, https and
// fetch to the run's proxy.
'use strict';

const PROXY = { host: '127.0.0.1', port: Number(/(\d+)\.cjs$/.exec(__filename)[1]) };
const ORIGIN = `http://${PROXY.host}:${PROXY.port}`;
const DISPATCHER = Symbol.for('undici.globalDispatcher.1');

// A program that uses the proxy of its own accord needs no help, nor one that was told not to.
function goesDirect(scheme, host, port) {
  const exceptions = (process.env.no_proxy || process.env.NO_PROXY || '').split(/[\s,]+/);
  return (host === PROXY.host && Number(port) === PROXY.port) ||
    process.env[`${scheme}_proxy`] !== ORIGIN ||
    exceptions.some((entry) => entry === '*' ||
      (entry && `.${host}`.endsWith(`.${entry.replace(/^\*?\./, '')}`)));
}

function authorityOf(host, port) {
  return host.includes(':') && !host.startsWith('[') ? `[${host}]:${port}` : `${host}:${port}`;
}

// The caller gets its socket at once, and a failure as an error on that.
function tunnelTo(host, port) {
  const proxy = require('net').connect({ ...PROXY, allowHalfOpen: true });
  const authority = authorityOf(host, port);
  let head = Buffer.alloc(0);
  let isOpen = false;
  let whenOpen = () => {};
  const tunnel = new (require('stream').Duplex)({
    read: () => proxy.resume(),
    write(bytes, _, done) {
      whenOpen = () => proxy.write(bytes, () => done());
      if (isOpen) whenOpen();
    },
    final: (done) => proxy.end(() => done()),
    destroy(error, done) {
      proxy.destroy();
      done(error);
    },
  });
  proxy.setNoDelay(true).write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
  proxy.on('end', () => tunnel.push(null));
  // TLS says goodbye also to an origin that has left.
  proxy.on('error', (error) => proxy.readableEnded || tunnel.destroy(error));
  proxy.on('data', (bytes) => {
    if (isOpen) {
      if (!tunnel.push(bytes)) proxy.pause();
      return;
    }
    head = Buffer.concat([head, bytes]);
    const end = head.indexOf('\r\n\r\n');
    if (end < 0) return;
    if (!/^HTTP\/1\.. 200/.test(head.toString('latin1', 0, 12))) {
      const reason = head.toString('utf8', end + 4).trim() || head.toString().split('\r')[0];
      tunnel.destroy(Object.assign(new Error(reason), { code: 'ERR_PROXY_TUNNEL' }));
      return;
    }
    isOpen = true;
    if (end + 4 < head.length) tunnel.push(head.subarray(end + 4));
    whenOpen();
  });
  return { tunnel, proxy };
}

// Every way to an HTTPS origin leads through tls.connect, with a protocol to offer or an agent.
function coverTls() {
  const tls = require('tls');
  const connect = tls.connect;
  tls.connect = function (...args) {
    const options = args.find((each) => typeof each === 'object' && each) || {};
    const isHttp = options._agentKey || options._defaultAgent ||
      [].concat(options.ALPNProtocols).some((name) => name === 'http/1.1' || name === 'h2');
    const host = typeof args[1] === 'string' ? args[1] : options.host || 'localhost';
    const port = typeof args[0] === 'object' ? options.port : args[0];
    if (!isHttp || options.socket || options.path || goesDirect('https', host, port)) {
      return connect.apply(this, args);
    }
    const { tunnel, proxy } = tunnelTo(host, port);
    const secure = connect.call(this, { ...options, host, socket: tunnel },
      args.find((each) => typeof each === 'function'));
    // An idle connection must not keep the program alive.
    secure.ref = () => proxy.ref() && secure;
    secure.unref = () => proxy.unref() && secure;
    if (options.timeout) secure.setTimeout(options.timeout);
    return secure;
  };
}

function coverAgents() {
  const { prototype } = require('http').Agent;
  const addRequest = prototype.addRequest;
  prototype.addRequest = function (request, options, ...rest) {
    if (this.protocol !== 'http:' || options.socketPath || !request.path.startsWith('/') ||
        this.createConnection !== prototype.createConnection ||
        goesDirect('http', options.host, options.port)) {
      return addRequest.call(this, request, options, ...rest);
    }
    const origin = `http://${authorityOf(options.host, options.port)}`;
    request.path = origin + request.path;
    // With Expect, or with fields given as an array, the head has been composed already.
    request._header = request._header && request._header.replace(' ', () => ` ${origin}`);
    for (const queued of request.outputData.slice(0, 1)) {
      if (typeof queued.data === 'string') queued.data = queued.data.replace(' ', () => ` ${origin}`);
    }
    const toProxy = { ...options, ...PROXY, family: 4, lookup: undefined };
    return addRequest.call(this, request, toProxy, ...rest);
  };
}

// Loading what lies behind fetch takes time, so that is left to its first use.
function coverFetch() {
  const original = globalThis.fetch;
  const dispatcher = {
    dispatch(options, handler) {
      const url = new URL(options.origin);
      const isPlain = url.protocol === 'http:' && !goesDirect('http', url.hostname, url.port);
      const headers = Array.isArray(options.headers) ? [...options.headers, 'host', url.host]
        : { ...options.headers, host: url.host };
      return globalThis[DISPATCHER].dispatch(isPlain
        ? { ...options, origin: ORIGIN, path: url.origin + options.path, headers } : options, handler);
    },
  };
  globalThis.fetch = async function fetch(resource, options = undefined) {
    const request = new Request(resource, options);
    const isOwnChoice = options && options.dispatcher ||
      globalThis[DISPATCHER].constructor.name !== 'Agent';
    return isOwnChoice ? original(request)
      : original(request, { dispatcher, referrer: request.referrer,
        referrerPolicy: request.referrerPolicy });
  };
}

// Under permissions Node before 22.17 may not read this file, so a script of npm or a child that
// asks for them goes without.
function spareRestrictedChildren() {
  const { prototype } = require('child_process').ChildProcess;
  const spawn = prototype.spawn;
  prototype.spawn = function (options) {
    if (/--(experimental-)?permission(?![\w-])/.test(options.args)) {
      options.envPairs = options.envPairs.map((pair) => !pair.startsWith('NODE_OPTIONS=') ? pair
        : pair.replace(/--require "[^"]*\/proxy-\d+\.cjs"/g, ''));
    }
    return spawn.call(this, options);
  };
}

// Deno and Bun load this too, and follow the variables by themselves.
if (!process.versions.deno && !process.versions.bun) {
  coverTls();
  coverAgents();
  spareRestrictedChildren();
  if (globalThis.fetch && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) coverFetch();
}
