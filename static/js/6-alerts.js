// Push: the service worker, subscribing, and saying what the person is looking at.
{
  const send = (path, fields) => fetch(url('alerts/' + path), { method: 'POST', keepalive: true, headers: { 'HX-Request': 'true' }, body: new URLSearchParams(fields) });
  const worker = navigator.serviceWorker?.register(url('sw.js')).then(() => navigator.serviceWorker.ready).catch(() => null);
  const pushes = async () => (await worker)?.pushManager;

  on('click', '#push-on', async (_, { dataset: { key } }) => {
    try {
      // The permission comes first, while the click still counts.
      if (!window.PushManager) return toast('This browser takes no pushes here. They need HTTPS, and on an iPhone the Home Screen.');
      if (await Notification.requestPermission() !== 'granted') return toast('This browser blocks notifications; allow them in its settings for this site.');
      const manager = await pushes();
      await (await manager.getSubscription())?.unsubscribe(); // it may have ended, or be for another key
      const { endpoint, keys } = (await manager.subscribe({ userVisibleOnly: true, applicationServerKey: key })).toJSON();
      const response = await send('devices', { endpoint, ...keys });
      if (response.ok) visit(url('alerts'));
      else toast(causeIn(await response.text()) ?? unreachable);
    } catch ({ message }) {
      toast('Push could not be turned on: ' + message);
    }
  });

  // A device's id is the start of its endpoint's hash.
  whenRendered(async () => {
    const button = $('#push-on'), subscription = button && await (await pushes())?.getSubscription();
    if (!subscription) return;
    const hash = new DataView(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(subscription.endpoint)));
    button.disabled = !!$('#receiver-dev_' + hash.getBigUint64(0).toString(16).padStart(16, 0));
    $('span', button).textContent = button.disabled ? 'On for this browser' : 'Turn on for this browser';
  });

  document.addEventListener('accepted', ({ detail: { form } }) => {
    if (form.id === 'alert-events') toast('Saved.');
    else if (form.matches('[data-receiver-id] [action$=test]')) toast('The test was sent.');
  });

  // Only a move counts as looking, since a tab stays in view on a desk that nobody is at.
  const tab = randomKey();
  let told = '', toldAt = 0;
  const tell = ({ type }) => {
    const inView = type === 'blur' || document.hidden ? [] : $$('#p-head, #d-facts, #pending, #request .card');
    const shown = inView.filter(e => e.checkVisibility({ visibilityProperty: true })).map(({ dataset }) => dataset.requestId ?? dataset.runId ?? 'inbox');
    if (told === String(shown) && (!told || Date.now() - toldAt < 10_000)) return;
    told = String(shown);
    toldAt = Date.now();
    send('looking', [['tab', tab], ...shown.map(id => ['shown', id])]).catch(() => null);
  };
  let moved, timer;
  const soon = () => timer ??= setTimeout(() => { timer = null; tell({}); }, 500);
  for (const type of ['pointermove', 'pointerdown', 'keydown', 'wheel']) addEventListener(type, () => { moved = Date.now(); soon(); }, { capture: true, passive: true });
  whenRendered(() => { if (Date.now() - moved < 3000) soon(); }); // the page that a click led to
  for (const type of ['blur', 'visibilitychange']) addEventListener(type, event => { clearTimeout(timer); timer = moved = null; tell(event); });
}
