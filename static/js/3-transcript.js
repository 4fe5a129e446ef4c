// Scrolling. A transcript follows new text only while the reader is at its
// bottom; otherwise their place is kept, as an item and an offset from it.
{
  const watched = new WeakSet();
  const maxPagesBack = 20;

  const unfold = item => {
    for (; item; item = item.parentElement.closest('.call, .stretch')) (item.matches('details') ? item : $('details', item) ?? item).open = true;
  };

  // fold gathers each stretch of three or more calls that went well, once the agent's words or the turn's end follow.
  const fold = log => {
    const quiet = '.stretch, .done:not([open]), .request[data-state=allowed]:not(:has(q)), .call:has(> * > .done:only-child:not([open])):not(:has(.nested > *, .request:not([data-state=allowed]), q))';
    let stretches = [[]];
    for (const row of [...log.children]) {
      if (row.matches(quiet)) stretches.at(-1).push(row);
      else if (row.matches('.call, .step, .request')) stretches.push([]);
      else { stretches.forEach(gather); stretches = [[]]; }
    }
  };
  const gather = parts => {
    if (parts.length < 2) return;
    const rows = parts.flatMap(part => part.matches('.stretch') ? [...part.children].slice(1) : part), counts = new Map();
    const verbs = rows.filter(row => row.matches('.call')).map(row => $('summary b', row).textContent);
    if (verbs.length < 3) return;
    for (const verb of verbs) counts.set(verb, (counts.get(verb) ?? 0) + 1);
    const stretch = $('template', parts[0].closest('.thread')).content.firstChild.cloneNode(true);
    stretch.id = rows[0].id + '-fold';
    stretch.open = parts.some(part => part.open || part.contains(document.activeElement));
    $('b', stretch).textContent = verbs.length + ' steps';
    $('span', stretch).textContent = [...counts].map(pair => pair.join(' ')).join(' · ');
    parts[0].before(stretch);
    stretch.append(...rows);
    for (const part of parts) if (part.matches('.stretch')) part.remove();
  };

  // reveal opens and marks a linked item, and returns how far below the top it must stand to show the words that were found.
  const reveal = (item, words) => {
    item.classList.add('found');
    unfold(item);
    const pattern = words && new RegExp(words.replace(/[^\p{L}\p{N} ]/gu, '.').replaceAll(' ', '\\s+'), 'iu');
    const texts = document.createTreeWalker($('[id$=-row]', item) ?? item, NodeFilter.SHOW_TEXT);
    while (pattern && texts.nextNode()) {
      const text = texts.currentNode, match = pattern.exec(text.data);
      if (!match) continue;
      const range = new Range(), mark = document.createElement('mark');
      range.setStart(text, match.index);
      range.setEnd(text, match.index + match[0].length);
      range.surroundContents(mark);
      mark.scrollIntoView({ block: 'center' }); // a command's output scrolls by itself
      return Math.min(48, Math.min(160, item.closest('.scroller').clientHeight / 2) + item.getBoundingClientRect().top - mark.getBoundingClientRect().top);
    }
    return 48;
  };

  const watch = thread => {
    const scroller = $('.scroller', thread), log = $('.log', thread), jump = $('.jump', thread);
    const name = thread.dataset.place && 'place:' + thread.dataset.place;
    fold(log);
    new MutationObserver(() => fold(log)).observe(log, { childList: true });
    const linked = document.getElementById(location.hash.slice(1));
    let place = log.contains(linked) ? { id: linked.id, offset: reveal(linked, new URLSearchParams(location.search).get('mark')) } : name && saved.get(name);
    let placedAt, placedIn, pagesBack = 0;
    const size = () => `${scroller.clientWidth}x${scroller.clientHeight}`;
    const toEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

    const offsetOf = item => item.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    const remember = now => {
      place = now;
      jump.hidden = !place;
      if (name) saved.set(name, place);
    };
    const here = item => {
      item ??= $$(':scope > [id]:not(.stretch[open]), .stretch[open] > [id]', log).find(child => offsetOf(child) + child.offsetHeight > 0);
      return item && { id: item.id, offset: offsetOf(item) };
    };

    const settle = () => {
      if (!scroller.clientHeight) return; // the dock is closed
      // A stretch is named for its first row, and may have been joined to an earlier one since.
      const item = place && (document.getElementById(place.id) ?? document.getElementById(place.id.replace(/-fold$/, ''))?.closest('.stretch')), older = $('[data-older]', log);
      if (item) {
        unfold(item.parentElement.closest('.stretch'));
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
      remember(toEnd() < 24 ? null : here());
    });
    // A layout between two frames moves a transcript that is shorter for a moment, which must not pass for the reader's doing.
    thread.addEventListener('measuring', () => {
      if (!place && (scroller.scrollTop === placedAt || toEnd() < 1)) settle();
    });
    // What the reader unfolds or loads must not slide away under them.
    log.addEventListener('click', event => {
      if (event.isTrusted && event.target.closest('summary, [data-older]') && scroller.scrollHeight > scroller.clientHeight) remember(here(event.target.closest('.stretch > summary')?.parentElement));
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
