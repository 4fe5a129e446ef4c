// Projects: a form's folder with the defaults that follow it, and the sidebar with its unread runs.
{
  const listOf = form => $('[data-folder]', form)?.list;
  // form.chosen holds what the person has picked, which no project's default replaces.
  const follows = (form, name) => !$('[data-folder]', form).dataset.keeps.includes(name);

  // A default is set as the list's own, so that it does not count as a draft.
  const showDefault = (select, usual, chosen = usual) => {
    if (![...select.options].some(option => option.value === usual)) return;
    for (const option of select.options) option.defaultSelected = option.value === usual;
    select.value = chosen;
  };
  const showTool = form => {
    const { tool, model, kind } = form.elements, usual = listOf(form).dataset;
    if (!tool?.options || kind?.value === 'play') return;
    if (follows(form, 'tool')) showDefault(tool, usual.tool, form.chosen?.tool);
    model.placeholder = tool.value === usual.tool && usual.model || 'default';
  };
  const showPermissions = (form, mode) => {
    const boxes = $('.mode', form), chosen = form.chosen?.permissions;
    if (boxes && !chosen) showMode(boxes, boxes.dataset.mode = mode || boxes.dataset.usual);
    else if (!boxes && form.elements.permissions && follows(form, 'permissions')) showDefault(form.elements.permissions, mode || 'ask', chosen);
  };

  const lookUp = async form => {
    const list = listOf(form), { machine, host } = form.elements;
    const query = list.asked = String(new URLSearchParams({ cwd: $('[data-folder]', form).value.trim(), machine: machine?.value ?? '', host: host?.value ?? '' }));
    const response = await fetch(url('folders?' + query)).catch(() => null);
    const found = response?.ok && $('datalist', new DOMParser().parseFromString(await response.text(), 'text/html'));
    if (!found || list.asked !== query || !list.isConnected) return;
    list.replaceChildren(...found.children);
    Object.assign(list.dataset, found.dataset);
    showTool(form);
    showPermissions(form, list.dataset.permissions);
  };

  on('input', 'form:has([data-folder])', ({ target }, form) => {
    if (target.matches('[name=tool], [name=permissions]')) {
      form.chosen = { ...form.chosen, [target.name]: target.closest('.mode') ? shownMode(target.closest('.mode')) : target.value };
      showTool(form);
    } else if (target.matches('[data-folder], [name=machine], [name=host]')) {
      const list = listOf(form);
      showPermissions(form, ''); // the last folder's mode is not this one's
      list.asked = null;
      clearTimeout(list.timer);
      list.timer = setTimeout(lookUp, 120, form);
    }
  });
  on('restored', 'form:has([data-folder])', (_, form) => { if (form.chosen) lookUp(form); });

  // A run is read once it is in view, which one in a closed dock is not.
  const markRead = () => {
    for (const element of document.hidden ? [] : $$('[data-unread]:not([data-unread=""])')) {
      if (!element.checkVisibility({ visibilityProperty: true })) continue;
      fetch(element.dataset.unread, { method: 'POST', headers: { 'HX-Request': 'true' } }).catch(() => null);
      element.dataset.unread = '';
    }
  };
  document.addEventListener('visibilitychange', markRead);
  document.addEventListener('dock-toggled', markRead);

  whenRendered(() => {
    markRead();
    $$('#dock form:has([data-folder])').forEach(showTool); // the stream draws its tools again
    for (const link of $$('#sidebar a')) link.ariaCurrent = link.pathname === location.pathname && !link.search ? 'page' : null;
  });
}
