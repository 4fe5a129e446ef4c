// The dock: opening and resizing.
{
  const isOpen = () => document.body.classList.contains('dock-open');

  const setOpen = open => {
    const hadFocus = $('#dock').contains(document.activeElement);
    document.body.classList.toggle('dock-open', open);
    $('#dock-toggle').ariaExpanded = open;
    document.cookie = `operator_dock_open=${open}; path=${url('').replace(/(.)\/$/, '$1')}; max-age=31536000; samesite=lax`;
    document.dispatchEvent(new Event('dock-toggled'));
    if (open) $('#d-prompt')?.focus();
    else if (hadFocus) $('#dock-toggle').focus();
  };

  on('click', '[data-toggle-dock]', event => {
    if (!$('#dock')) return; // this page came without one, so let the form reload it
    event.preventDefault();
    $('#palette').close();
    setOpen(!isOpen());
  });
  document.addEventListener('keydown', event => {
    if (event.key?.toLowerCase() !== 'j' || !(event.metaKey || event.ctrlKey) || event.shiftKey || event.altKey) return;
    event.preventDefault();
    $('#dock-toggle').click();
  });
  document.addEventListener('dock-selected', () => $('#dock') ? setOpen(true) : location.reload());
  // On a phone the dock covers the page that a link leads to.
  document.addEventListener('htmx:after:history:push', () => { if (narrow.matches && isOpen()) setOpen(false); });

  const resize = width => {
    width = Math.round(Math.min(Math.max(width, 320), 900));
    document.documentElement.style.setProperty('--dock', width + 'px');
    $('#dock-resizer')?.setAttribute('aria-valuenow', width);
    saved.set('dock-width', width);
  };
  if (saved.get('dock-width')) resize(saved.get('dock-width'));
  on('pointerdown', '#dock-resizer', (event, handle) => { event.preventDefault(); handle.setPointerCapture(event.pointerId); });
  on('pointermove', '#dock-resizer', (event, handle) => { if (handle.hasPointerCapture(event.pointerId)) resize(innerWidth - event.clientX); });
  on('keydown', '#dock-resizer', event => {
    const step = { ArrowLeft: 24, ArrowRight: -24 }[event.key];
    if (step) resize($('#dock').offsetWidth + step);
  });
}
