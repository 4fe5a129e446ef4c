// A click or key that was meant for one control never reaches another that has taken its place.
{
  const double = 500, aiming = 600; // milliseconds
  const controls = 'button, a, summary, label, input, [role=option], .card';

  // meaning tells controls apart by what they do, since a morph makes one button into another.
  const meaning = target => {
    const found = target.closest?.(controls), control = found?.control ?? found, form = control?.form;
    if (!control) return '';
    const fields = form ? $$('[type=hidden]:not([name=key])', form).map(field => field.value) : [];
    const label = control.matches('button') && control.textContent.trim();
    return JSON.stringify([control.tagName, control.id, label, control.getAttribute('href'), form?.getAttribute('action'), fields]);
  };

  // last is the latest click or press of a key. Its repeat may only reach the
  // same control, and not even that if it has sent its form or opened a dialog.
  let last;
  const admit = (event, repeats) => {
    const now = { at: event.timeStamp, key: event.key, x: event.clientX, y: event.clientY, meaning: meaning(event.target) };
    if (event.repeat || last && now.at - last.at < double && repeats(last) && (last.sent || now.meaning !== last.meaning)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else last = now;
  };
  const spend = () => { if (last) last.sent = true; };
  addEventListener('submit', spend, true);
  on('beforetoggle', '.dialog', event => { if (event.newState === 'open') spend(); });
  addEventListener('beforeinput', () => last = null, true);

  addEventListener('click', event => {
    const slack = event.pointerType === 'touch' ? 24 : 8;
    if (event.detail) admit(event, ({ x, y }) => Math.hypot(event.clientX - x, event.clientY - y) <= slack); // keys and scripts have no detail
  }, true);

  const activates = ({ key, target, shiftKey, ctrlKey, metaKey }) => {
    if (target.matches?.('textarea')) return key === 'Enter' && ('enter' in target.dataset ? !shiftKey : ctrlKey || metaKey);
    if (target.matches?.('input:not([type=checkbox])')) return key === 'Enter';
    return target.closest?.('#pending .card') && /^[ad]$/i.test(key) || target.matches?.('button, a, summary, input') && /^(Enter| )$/.test(key);
  };
  addEventListener('keydown', event => {
    if (activates(event) && !composing(event)) admit(event, ({ key }) => key === event.key);
    else last = null;
  }, true);

  // The page also changes by itself, under a pointer that is on its way. So a
  // button that comes to stand where another stood takes no click for a moment.
  let places = [];
  const calm = matchMedia('(prefers-reduced-motion: reduce)');
  const overlap = (a, b) => a.top < b.bottom && b.top < a.bottom && a.left < b.right && b.left < a.right;
  const buttons = () => {
    for (const thread of $$('.thread')) thread.dispatchEvent(new Event('measuring'));
    return $$('button:not([type=button])').map(button => ({ button, box: button.getBoundingClientRect() }))
      .filter(({ box }) => box.width && box.bottom > 0 && box.top < innerHeight).map(place => ({ ...place, meaning: meaning(place.button) }));
  };
  const measured = new WeakMap();
  document.addEventListener('htmx:before:swap', ({ detail: { ctx, tasks } }) => {
    if (tasks.every(({ target }) => target?.closest?.('.prose'))) return; // streaming text is too frequent to measure
    const now = performance.now();
    measured.set(ctx, buttons().map(place => ({ ...place, seen: now })));
    places = [...places.filter(place => now - place.seen < aiming), ...measured.get(ctx)];
  });
  document.addEventListener('htmx:after:swap', ({ detail: { ctx } }) => {
    for (const { button, box, meaning } of measured.has(ctx) ? buttons() : []) {
      // One that was there already has replaced nothing, whatever lies scrolled away or covered beneath it.
      if (measured.get(ctx).some(place => place.meaning === meaning && overlap(place.box, box))) continue;
      const left = Math.max(0, ...places.filter(place => place.meaning !== meaning && overlap(place.box, box)).map(place => place.seen + aiming - performance.now()));
      if (left) button.animate({ opacity: calm.matches ? [] : [.3, 1], pointerEvents: ['none', 'none'] }, left);
    }
  });
}
