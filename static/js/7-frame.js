// What the frame keeps current around a page: title, rail, focus, clocks and announcements.
{
  const setText = (element, text) => { if (element.textContent !== text) element.textContent = text; };
  const announced = new WeakMap(), deadlines = new WeakMap();
  const shortcut = /Mac|iP/.test(navigator.platform) ? '⌘' : 'Ctrl ';

  const tick = () => {
    for (const time of $$('time[datetime]')) {
      const minutes = Math.floor((Date.now() - Date.parse(time.dateTime)) / 60_000);
      setText(time, minutes < 1 ? 'just now' : minutes < 60 ? `${minutes}m ago` :
        minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`);
    }
    // Time left is counted from when it arrived, since this clock may not be the database's.
    for (const left of $$('[data-left]')) {
      if (deadlines.get(left)?.from !== left.dataset.left) deadlines.set(left, { from: left.dataset.left, at: Date.now() + Number(left.dataset.left) });
      const seconds = Math.max(Math.floor((deadlines.get(left).at - Date.now()) / 1000), 0);
      const minutes = Math.floor(seconds / 60);
      setText(left, minutes >= 60 ? `${Math.floor(minutes / 60)}h ${minutes % 60}m left` : `${minutes}:${String(seconds % 60).padStart(2, '0')} left`);
    }
  };
  setInterval(() => document.hidden || tick(), 1000);

  whenRendered(() => {
    const { page, title } = $('#main').dataset, { count } = $('#waiting').dataset;
    const whole = `${count > 0 ? `(${count}) ` : ''}${$('#p-head h1')?.textContent ?? title} · Operator`;
    if (document.title !== whole) document.title = whole;
    for (const link of $$('.rail a')) link.ariaCurrent = link.dataset.name === page ? 'page' : null;
    for (const key of $$('[data-shortcut]')) setText(key, shortcut + key.dataset.shortcut);
    for (const element of $$('[data-announce]')) {
      const before = announced.get(element), now = element.dataset.announce;
      if (before && before !== now) $('#announcer').textContent = now;
      announced.set(element, now);
    }
  });

  // A browser restores only the document's scroll position, and here it is the page that scrolls.
  const positions = stored('sessionStorage');
  const entry = () => 'scroll:' + (window.navigation?.currentEntry?.key ?? '') + location.pathname + location.search;
  let shownEntry = entry();
  on('scroll', '#main', (event, main) => { if (event.target === main && entry() === shownEntry) positions.set(shownEntry, main.scrollTop); });
  document.addEventListener('DOMContentLoaded', () => {
    if (performance.getEntriesByType('navigation')[0]?.type !== 'navigate') $('#main').scrollTop = positions.get(entry());
  });
  document.addEventListener('htmx:after:swap', ({ detail: { ctx } }) => { if (ctx.target === $('#main')) shownEntry = entry(); });

  // A new page starts at its top and an earlier one where it was left, with the focus where it was if that is still there.
  let focused, graph;
  document.addEventListener('htmx:before:swap', ({ detail: { tasks } }) => {
    if (tasks[0]?.target !== $('#main') || tasks[0].swapSpec.style !== 'outerSync') return;
    focused = document.activeElement;
    graph = $('.graph') && { left: $('.graph').scrollLeft, top: $('.graph').scrollTop };
  });
  document.addEventListener('htmx:after:swap', ({ detail: { ctx } }) => {
    if (!focused || ctx.target !== $('#main')) return;
    $('#main').scrollTop = ctx.request?.headers['HX-History-Restore-Request'] ? positions.get(entry()) : 0;
    if (graph) $('.graph')?.scrollTo(graph);
    if (document.activeElement === document.body || document.activeElement.closest('.rail')) {
      (focused.matches('textarea') && document.getElementById(focused.id) || $('#main')).focus({ preventScroll: true });
    }
    focused = null;
  });
  document.addEventListener('htmx:before:history:update', event => {
    if (event.detail.history.path === location.pathname + location.search) event.detail.history.type = 'replace';
  });
  on('click', '#toast', (_, element) => element.textContent = '');
  document.addEventListener('keydown', event => {
    if (event.key !== '/' || typing(event) || !$('#search')) return;
    event.preventDefault();
    $('#search').focus();
  });
}
