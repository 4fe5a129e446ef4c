// The tab's one stream. It is open only while the tab is visible, and is opened
// again, from the cursors kept on the transcripts, when the page or the
// conversation changes.
{
  const silence = 40_000; // more than two of the server's heartbeats
  // A browser has six connections to a server. With more tabs than this in
  // view, the least recently used ones poll instead of holding one.
  const holders = 4;
  const tabs = new BroadcastChannel('operator-streams');
  const me = randomKey();
  const newer = new Set();
  let source, shown = [], timer, polling = false;

  const threads = () => [$('#p-thread'), $('#d-thread')];

  let state = 'Connecting';
  const indicate = (now = state) => {
    state = now;
    document.body.toggleAttribute('data-offline', state === 'Reconnecting');
    const indicator = $('[data-connection]');
    if (!indicator || indicator.textContent === state) return;
    indicator.textContent = state;
    indicator.className = 'state ' + { Live: 'green', Reconnecting: 'amber', Connecting: 'grey' }[state];
  };

  const reopenIn = delay => {
    clearTimeout(timer);
    timer = setTimeout(() => { indicate('Reconnecting'); open(); }, delay);
  };

  const close = () => {
    clearTimeout(timer);
    const old = source;
    source = null;
    if (!old) return;
    htmx.trigger(old, 'htmx:abort');
    htmx.swap({ sourceElement: $('#stream'), target: old, swap: 'delete', text: '' });
  };

  const open = () => {
    close();
    if (document.hidden) return tabs.postMessage({ tab: me, holds: false });
    const query = new URLSearchParams($('#main').dataset.live + '&' + ($('#dock-body')?.dataset.live ?? ''));
    query.set('at', threads().map(thread => thread?.dataset.seq ?? 0).join('.'));
    if (polling) query.set('once', 'true');
    source = document.createElement('div');
    source.setAttribute('hx-sse:connect', url('stream?' + query));
    source.setAttribute('hx-trigger', 'connect');
    source.setAttribute('hx-swap', 'none');
    if (polling) source.setAttribute('hx-config', 'sse.reconnectDelay:1500');
    $('#stream').append(source);
    htmx.process(source);
    htmx.trigger(source, 'connect');
  };

  const claim = () => {
    newer.clear();
    tabs.postMessage({ tab: me, holds: true });
    if (polling) { polling = false; open(); }
  };
  tabs.onmessage = ({ data }) => {
    data.holds ? newer.add(data.tab) : newer.delete(data.tab);
    if (polling !== newer.size >= holders) { polling = !polling; open(); }
  };

  whenRendered(() => {
    const now = [$('#main').dataset.live, $('#main').lastElementChild, $('#dock-body')];
    if (now.some((part, i) => part !== shown[i])) {
      if (!shown.length && !document.hidden) claim();
      shown = now;
      open();
    }
    indicate();
  });
  document.addEventListener('visibilitychange', () => { if (!document.hidden) claim(); open(); });
  addEventListener('focus', () => document.hidden || claim());
  addEventListener('online', open);
  addEventListener('pagehide', () => { close(); tabs.postMessage({ tab: me, holds: false }); });
  addEventListener('pageshow', event => { if (event.persisted) { claim(); open(); } });

  const fromSource = (type, handle) => document.addEventListener(type, event => {
    if (event.target === source) handle(event.detail);
  });
  fromSource('htmx:sse:after:connection', () => { source.connected = true; indicate('Live'); reopenIn(silence); });
  fromSource('htmx:sse:before:connection', ({ connection }) => {
    if (connection.attempt > (polling ? 1 : 0)) indicate('Reconnecting');
  });
  fromSource('htmx:sse:before:message', ({ message }) => {
    reopenIn(silence);
    if (message.id) message.id.split('.').forEach((seq, i) => { if (threads()[i]) threads()[i].dataset.seq = seq; });
  });
  fromSource('htmx:sse:error', ({ status }) => { if (status === 401) location.reload(); });
  // htmx does not try a first connection again.
  fromSource('htmx:finally:request', ({ ctx }) => {
    if (source.connected) return;
    if (ctx.response?.status === 401) return location.reload();
    indicate('Reconnecting');
    reopenIn(1500);
  });

  setInterval(async () => {
    if (!document.hidden) return;
    const response = await fetch(url('inbox/count')).catch(() => null);
    if (response?.status === 401) location.reload();
    if (response?.ok) htmx.swap({ sourceElement: $('#stream'), target: '#stream', swap: 'none', text: await response.text() });
  }, 10_000);
}
