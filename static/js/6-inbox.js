// Cards by keyboard, and desktop notifications.
{
  const cards = () => $$('#pending .card');
  // decided is the card last decided by key, whose successor takes the focus. A card
  // that goes for any other reason passes it to none, or a stray key could allow the next.
  let decided;

  document.addEventListener('keydown', event => {
    if (!$('#pending') || typing(event) || event.metaKey || event.ctrlKey || event.altKey || event.target.closest?.('#dock, dialog')) return;
    const all = cards(), card = event.target.closest?.('.card'), key = event.key.toLowerCase();
    const step = { j: 1, k: -1 }[key], control = { a: '[data-allow]', d: '[data-deny]', o: '[data-open]' }[key];
    if (step) all[Math.min(Math.max(all.indexOf(card) + step, 0), all.length - 1)]?.focus();
    if (!control || !card) return;
    decided = { card, position: all.indexOf(card) };
    $(control, card)?.click();
  });

  // A question that takes one answer takes either an option or the person's own words.
  on('input', '.question input', (_, input) => {
    const inputs = $$('input', input.closest('.question'));
    if (input.type === 'radio') inputs.at(-1).value = '';
    else if (input.type === 'text') inputs.filter(other => other.type === 'radio').forEach(radio => radio.checked = false);
  });

  const notifying = () => saved.get('notify') && window.Notification?.permission === 'granted';
  const showNotifying = () => {
    const button = $('#notify');
    if (!button || button.ariaPressed === String(!!notifying())) return;
    button.ariaPressed = !!notifying();
    $('span', button).textContent = notifying() ? 'Notifications on' : 'Notify me';
  };
  on('click', '#notify', async () => {
    const wanted = !notifying();
    saved.set('notify', wanted);
    if (wanted && await window.Notification?.requestPermission() !== 'granted') toast('This browser blocks notifications; allow them in its settings for this site.');
    showNotifying();
  });

  const seen = new Set();
  const notify = () => {
    for (const { dataset: request } of $$('#waiting [data-alert]')) {
      if (seen.has(request.alert)) continue;
      seen.add(request.alert);
      // The list is shared, so that one tab speaks for all.
      const told = saved.get('told') ?? [];
      if (told.includes(request.alert)) continue;
      saved.set('told', [...told.slice(-50), request.alert]);
      $('#announcer').textContent = `${request.title}: ${request.body}`;
      if (!notifying() || document.hasFocus()) continue;
      new Notification(request.title, { body: request.body, tag: request.alert }).onclick = async ({ target }) => {
        focus();
        target.close();
        await visit(request.href);
        document.getElementById(request.href.split('#')[1])?.focus();
      };
    }
  };

  whenRendered(() => {
    if (decided && !decided.card.isConnected) {
      if (document.activeElement === document.body) (cards()[decided.position] ?? cards().at(-1))?.focus();
      decided = null;
    }
    showNotifying();
    notify();
  });
}
