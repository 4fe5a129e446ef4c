// The service worker shows pushes, and a page of its own when Operator cannot be reached. It stores nothing.

const offline = `<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><meta http-equiv="refresh" content="5"><title>Offline · Operator</title>
<body style="margin: 30vh 24px 0; font: 14px/1.6 system-ui, sans-serif; text-align: center"><main><h1 style="font-size: 18px">Offline</h1>
<p>This device has no connection, or Operator is not running. This page tries again by itself.</p></main>`;

// within keeps a path inside Operator.
const within = path => {
  const { href } = new URL('.' + path, registration.scope);
  return href.startsWith(registration.scope) ? href : registration.scope;
};

addEventListener('install', () => skipWaiting());
// A preloaded request keeps the browser's own headers, and does not wait for this worker to start.
addEventListener('activate', event => event.waitUntil(Promise.all([registration.navigationPreload?.enable(), clients.claim()])));

addEventListener('fetch', event => {
  if (event.request.mode !== 'navigate' || event.request.method !== 'GET') return;
  event.respondWith(Promise.resolve(event.preloadResponse).then(response => response ?? fetch(event.request)).catch(() => new Response(offline, {
    status: 503,
    headers: { 'Content-Type': 'text/html', 'Content-Security-Policy': "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'" },
  })));
});

addEventListener('push', event => {
  const { title, body, tag, path } = event.data.json();
  event.waitUntil(registration.showNotification(title, { body, tag, data: within(path), icon: within('/static/icon-192.png') }));
});

// An open tab is used, since a phone has only one. Its drafts are kept.
addEventListener('notificationclick', event => {
  const href = event.notification.data ?? registration.scope;
  event.notification.close();
  event.waitUntil(clients.matchAll({ type: 'window' }).then(async tabs => {
    const tab = tabs.find(({ url }) => url === href) ?? tabs[0];
    tab.focus().catch(() => null);
    await tab.navigate(href);
  }).catch(() => clients.openWindow(href)));
});
