// The command palette. Commands are filtered here, and runs are searched by the server.
{
  const options = () => $$('#palette [role=option]:not([hidden])');
  const chosen = () => options().find(option => option.ariaSelected === 'true');

  const choose = option => {
    $$('#palette [role=option]').forEach((other, i) => {
      other.id = 'palette-option-' + i;
      other.tabIndex = -1;
      other.ariaSelected = other === option;
    });
    $('#palette-input').setAttribute('aria-activedescendant', option?.id ?? '');
    option?.scrollIntoView({ block: 'nearest' });
  };

  const filter = () => {
    const words = $('#palette-input').value.toLowerCase().split(/\s+/);
    for (const command of $('#palette-commands').children) {
      command.hidden = !words.every(word => command.textContent.toLowerCase().includes(word));
    }
    $('#palette-runs').replaceChildren(); // so that Enter cannot pick a run found for older text
    choose(options()[0]);
  };

  const toggle = () => {
    const palette = $('#palette');
    if (!palette || palette.open) return palette?.close();
    $('#palette-input').value = '';
    palette.showModal();
    filter();
    htmx.trigger('#palette-input', 'opened');
  };

  on('click', '[data-open-palette]', toggle);
  document.addEventListener('keydown', event => {
    if (event.key?.toLowerCase() !== 'k' || !(event.metaKey || event.ctrlKey) || event.shiftKey || event.altKey) return;
    event.preventDefault();
    toggle();
  });
  on('input', '#palette-input', filter);
  on('htmx:after:swap', '#palette-input', () => choose(chosen() ?? options()[0]));
  on('keydown', '#palette-input', event => {
    const all = options(), step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (composing(event) || !step && event.key !== 'Enter') return;
    event.preventDefault();
    if (step) choose(all.at((all.indexOf(chosen()) + step) % all.length));
    else chosen()?.click();
  });
  on('click', '#palette', (event, palette) => {
    if (event.target === palette || event.target.closest('[role=option]')) palette.close();
  });
}
