// Drafts. A form with a data-draft field is kept whole, under that field's name.
// Each tab has its own in sessionStorage. A copy in localStorage outlives the
// tab, and the newest copy is offered to a tab that has none of its own.
{
  // Signing out starts another era (signed-out.js), in which these drafts are void.
  const era = saved.get('era');
  const own = stored('sessionStorage');
  const restored = new WeakSet(), offered = new WeakMap();

  const texts = form => $$('[data-draft]', form);
  const nameOf = form => 'draft:' + texts(form)[0].dataset.draft;
  const mine = name => own.get(name)?.era === era ? own.get(name) : null;
  const copyName = draft => `${draft.name}#${draft.id}`;
  const newestCopy = name => saved.names().filter(other => other.startsWith(name + '#')).map(saved.get).sort((a, b) => b.at - a.at)[0];

  const fields = form => $$(':is(input, select, textarea)[name]:not([name=key], [type=file], .mode *)', form);
  const ticks = field => field.matches('[type=checkbox], [type=radio]');
  const keyOf = field => ticks(field) ? `${field.name}=${field.value}` : field.name;
  const valueOf = field => ticks(field) ? field.checked : field.value;
  const edited = field => valueOf(field) !== (ticks(field) ? field.defaultChecked :
    field.matches('select') ? ($('[selected]', field) ?? field.options[0])?.value : field.defaultValue);
  // base is the text that the server drew. A draft of other text than that is out of date.
  const baseOf = form => texts(form).map(field => field.defaultValue).join();

  const keep = draft => {
    own.set(draft.name, draft);
    saved.set(copyName(draft), draft.typed && draft);
  };
  // An emptied draft stays as the tab's own, so that no other tab's is offered in its place.
  const save = (form, emptied) => {
    if (era !== saved.get('era')) return;
    const name = nameOf(form), old = mine(name) ?? offered.get(form), mode = $('.mode', form);
    const draft = { name, era, id: old?.id ?? randomKey(), at: Date.now() };
    const typed = texts(form).some(edited), changed = fields(form).filter(edited);
    if (emptied || !typed && !changed.some(field => field.name !== 'branch')) return keep(draft);
    const gone = Object.entries(old?.values ?? {}).filter(([key]) => old.edited.includes(key) && !fields(form).some(field => keyOf(field) === key));
    keep({
      ...draft, typed, chosen: form.chosen, base: baseOf(form), mode: mode && shownMode(mode), modeInForce: mode?.dataset.mode,
      values: Object.fromEntries([...gone, ...fields(form).map(field => [keyOf(field), valueOf(field)])]),
      files: [...form.elements.attachment?.files ?? []].map(file => file.name),
      edited: [...gone.map(([key]) => key), ...changed.map(keyOf)],
    });
  };

  const restore = (form, draft) => {
    form.chosen = draft.chosen ?? {};
    // Another kind of run has other defaults, so only what was chosen goes over to its form.
    const sameKind = draft.values.kind === form.elements.kind?.value;
    for (const field of fields(form)) {
      const value = draft.values[keyOf(field)];
      if (field.type === 'hidden' || value === undefined || !sameKind && !draft.edited.includes(keyOf(field))) continue;
      // A tool that has gone is refused when sent, which is better than another in its place.
      if (field.matches('select') && value && ![...field.options].some(option => option.value === value)) field.add(new Option(value));
      field[ticks(field) ? 'checked' : 'value'] = value;
      if (value) field.closest('.terms')?.setAttribute('open', ''); // or it would be sent unseen
    }
    // If the conversation's mode has changed meanwhile, the draft's stays only where it is stricter and nothing runs.
    const control = $('.mode', form), { mode, strictest } = control?.dataset ?? {};
    if (control && (mode === draft.modeInForce || !strictest && looser(mode, draft.mode))) showMode(control, draft.mode);
  };

  // carried is what was typed while a composer's form was being replaced.
  let carried;
  whenRendered(() => {
    for (const form of $$('form:has([data-draft])')) {
      if (restored.has(form)) continue;
      restored.add(form);
      form.autocomplete = 'off';
      const name = nameOf(form), draft = mine(name) ?? newestCopy(name);
      offered.set(form, draft);
      const current = draft?.base === baseOf(form);
      if (current) restore(form, draft);
      for (const field of texts(form)) {
        const alone = 'draft:' + field.dataset.draft; // a text without its form
        const text = (carried?.id === field.id && carried.value) || saved.get(alone);
        saved.set(alone, null);
        if (text && !field.value) { field.value = text; save(form); }
      }
      form.dispatchEvent(new CustomEvent('restored', { detail: current ? draft.files : [] }));
    }
  });
  on('input', 'form:has([data-draft])', (_, form) => save(form));
  on('mode-followed', 'form:has([data-draft])', (_, form) => { if (restored.has(form) && mine(nameOf(form))) save(form); });

  // A form that was not asked for by kind opens as the kind of its draft.
  on('toggle', '.opener[open]', (_, opener) => {
    const form = $('form:has([data-draft])', opener), kind = form && offered.get(form)?.values?.kind;
    if (kind && kind !== form.elements.kind.value && !new URLSearchParams(location.search).has('new')) $(`.segments [href$="=${CSS.escape(kind)}"]`, form)?.click();
  });
  on('restored', 'form', (_, form) => {
    const draft = mine(nameOf(form));
    if (draft?.values && draft.values.kind !== form.elements.kind?.value && form.closest('.opener[open]')) save(form);
  });

  document.addEventListener('accepted', ({ detail: { form, body: sent } }) => {
    if (!texts(form).length) return;
    for (const field of texts(form)) {
      const text = sent.get(field.name).replaceAll('\r\n', '\n');
      if (field.value.startsWith(text)) field.value = field.value.slice(text.length);
      carried = { id: field.id, value: field.value };
    }
    save(form, true);
    form.dispatchEvent(new Event('restored'));
    setTimeout(() => {
      if (carried?.value && form.isConnected) save(form);
      carried = null;
    });
  });

  // A withdrawn follow-up returns to the composer, ahead of whatever is there. Its strip may be gone before the answer comes.
  on('htmx:config:request', '[data-returns]', ({ detail: { ctx } }, strip) => {
    const { returns, permissions } = strip.dataset, thread = strip.closest('.thread'), links = $$('[data-attachment]', strip.closest('.waits'));
    ctx.whenAccepted = () => {
      const field = $('.composer textarea', thread);
      field.value = [returns, field.value].filter(Boolean).join('\n\n');
      showMode($('.mode', field.form), permissions);
      field.form.dispatchEvent(new CustomEvent('returned', { detail: { ...JSON.parse(strip.dataset.settings), links } }));
      save(field.form);
      field.form.dispatchEvent(new Event('restored'));
    };
  });

  addEventListener('storage', ({ key, newValue }) => {
    if (era !== saved.get('era')) return location.reload();
    // Another tab has made the copy its own, so this one's needs a new name.
    const draft = mine(key?.match(/^operator:(draft:.*)#/)?.[1]);
    if (draft?.typed && key === 'operator:' + copyName(draft) && newValue !== JSON.stringify(draft)) keep({ ...draft, id: randomKey() });
  });
}
