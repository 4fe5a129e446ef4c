// The composer's lists. This file comes before the one in which Enter sends.
{
  const listOf = field => $('[role=listbox]', field.form);
  const wordIn = field => field.value.slice(0, field.selectionStart).match(/^\/[^\s/]*$|(?<!\S)@("[^"\n]*|\S*)$/)?.[0];
  const ask = async (form, path, word) => {
    const fields = [...new FormData(form)].filter(([name, value]) => name !== 'prompt' && !value.name);
    const body = new URLSearchParams([...fields, ['word', word], ['run', listOf({ form }).dataset.run]]);
    const response = await fetch(url(path), { method: 'POST', headers: { 'HX-Request': 'true' }, body }).catch(() => null);
    return response ? response.text() : unreachable;
  };

  const choose = (field, option) => {
    $$('[role=option]', listOf(field)).forEach((other, i) => { other.id = field.id + i; other.ariaSelected = other === option; });
    field.setAttribute('aria-activedescendant', option?.id ?? '');
    option?.scrollIntoView({ block: 'nearest' });
  };
  const show = (field, word, html = '') => {
    const list = Object.assign(listOf(field), { word, innerHTML: html });
    choose(field, $('[role=option]', list));
  };
  const complete = async (_, field) => {
    const list = listOf(field), word = wordIn(field);
    if (!word) return show(field);
    if (list.ariaBusy) return;
    list.ariaBusy = list.wanted = true;
    const html = await ask(field.form, 'complete', word);
    list.ariaBusy = null;
    if (!list.wanted) return;
    if (word !== wordIn(field)) return complete(_, field);
    show(field, word, html);
    $('#announcer').textContent = $('p', list)?.textContent ?? list.children.length + ' suggestions';
  };
  const close = (_, field) => { listOf(field).wanted = false; show(field); };
  const pick = (field, option) => {
    field.setRangeText(option.dataset.value, field.selectionStart - wordIn(field).length, field.selectionStart, 'end');
    field.dispatchEvent(new Event('input'));
  };

  const text = '.composer:has([role=listbox]) textarea';
  on('input', text, complete);
  on('blur', text, close);
  on('keydown', text, (event, field) => {
    const { key } = event, list = listOf(field), all = [...list.children], option = $('[aria-selected=true]', list);
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (composing(event) || event.shiftKey || !all.length) return;
    if (key === 'Escape') close(event, field);
    else if (!option) return;
    else if (list.word !== wordIn(field)) { if (key !== 'Enter' || wordIn(field)?.[0] !== '@') return; } // its files are on their way
    else if (step) choose(field, all.at((all.indexOf(option) + step) % all.length));
    else if (key === 'Tab' || key === 'Enter' && option.dataset.value.trim() !== list.word) pick(field, option);
    else return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
  on('mousedown', '.composer [role=listbox]', (event, list) => {
    const field = $('textarea', list.parentElement), option = event.target.closest('[role=option]');
    event.preventDefault();
    if (option && wordIn(field)) pick(field, option);
  });
  document.addEventListener('accepted', ({ detail: { form } }) => $$(text, form).forEach(field => close(0, field)));

  for (const type of ['focus', 'change']) on(type, 'form:has([data-run=""]) :is([name=model], [name=effort], [name=tool])', async (_, { form, name }) => {
    if ((name === 'tool') !== (type === 'change')) return;
    const state = () => ['tool', 'effort', 'plan'].map(name => new FormData(form).get(name)).join();
    const before = state(), text = await ask(form, 'menu', '');
    if (before === state()) htmx.swap({ sourceElement: $('#stream'), target: '#stream', swap: 'none', text });
  });

  // A withdrawn message's settings return with it, though the stream draws the controls anew.
  const returned = new Map();
  const showReturned = () => returned.forEach(({ model = 'default', effort = 'default', plan }, { elements }) => {
    if (![...elements.model.options].some(option => option.value === model)) elements.model.add(new Option(model));
    [elements.model.value, elements.effort.value, elements.plan[0].checked] = [model, effort, plan];
  });
  on('returned', 'form', ({ detail }, form) => { returned.set(form, detail); showReturned(); });
  on('input', '.settings', () => returned.clear());
  document.addEventListener('accepted', ({ detail: { form } }) => returned.delete(form));
  whenRendered(showReturned);

  on('htmx:config:request', '[data-retry]', ({ detail: { ctx } }, form) => {
    for (const { name, value } of $$('[name=dock], .settings :is(select, [name=lists_of])', form.closest('.thread'))) ctx.request.body.set(name, value);
  });
}
