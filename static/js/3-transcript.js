// Scrolling. A transcript follows new text only while the reader is at its
// bottom; otherwise their place is kept, as an item and an offset from it.
{
  const watched = new WeakSet();
  const maxPagesBack = 20;

  const watch = thread => {
    const scroller = $('.scroller', thread), log = $('.log', thread), jump = $('.jump', thread);
    const name = thread.dataset.place && 'place:' + thread.dataset.place;
    const linked = document.getElementById(location.hash.slice(1));
    let place = log.contains(linked) ? { id: linked.id, offset: 16 } : name && saved.get(name);
    let placedAt, placedIn, pagesBack = 0;
    const size = () => `${scroller.clientWidth}x${scroller.clientHeight}`;

    const offsetOf = item => item.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    const remember = now => {
      place = now;
      jump.hidden = !place;
      if (name) saved.set(name, place);
    };
    const here = () => {
      const item = [...log.children].find(child => child.id && offsetOf(child) + child.offsetHeight > 0);
      return item && { id: item.id, offset: offsetOf(item) };
    };

    const settle = () => {
      if (!scroller.clientHeight) return; // the dock is closed
      const item = place && document.getElementById(place.id), older = $('[data-older]', log);
      if (item) {
        scroller.scrollTop += offsetOf(item) - place.offset;
      } else if (place && older && pagesBack < maxPagesBack) {
        if (!older.matches('.htmx-request')) { pagesBack++; htmx.trigger(older, 'click'); }
      } else {
        if (place) remember(null);
        scroller.scrollTop = scroller.scrollHeight;
      }
      placedAt = scroller.scrollTop;
      placedIn = size();
      jump.hidden = !place || scroller.scrollHeight <= scroller.clientHeight;
    };

    scroller.addEventListener('scroll', () => {
      if (scroller.scrollTop === placedAt || size() !== placedIn) return; // not the reader's doing
      placedAt = scroller.scrollTop;
      remember(scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24 ? null : here());
    });
    // What the reader unfolds or loads must not slide away under them.
    log.addEventListener('click', event => {
      if (event.isTrusted && event.target.closest('summary, [data-older]') && scroller.scrollHeight > scroller.clientHeight) remember(here());
    });
    const follow = () => { remember(null); settle(); };
    jump.addEventListener('click', follow);
    thread.addEventListener('submit', event => { if (event.target.id.endsWith('-composer')) follow(); });
    const sizes = new ResizeObserver(settle);
    sizes.observe(scroller);
    sizes.observe(scroller.firstElementChild);
  };

  // When a card or Stop goes away with the focus, the composer takes it. On a phone that would raise the keyboard.
  let held;
  document.addEventListener('pointerdown', () => held = null);
  document.addEventListener('focusin', ({ target }) => held = { target, thread: target.closest('.thread') });

  whenRendered(() => {
    if (held?.thread && !held.target.isConnected && document.activeElement === document.body && !narrow.matches) $('textarea', held.thread)?.focus();
    for (const thread of $$('.thread')) {
      if (!watched.has(thread)) { watched.add(thread); watch(thread); }
    }
  });
}
