// Forms: drafts, Enter, refusals, and the fresh key that follows each answer.
{
  const restored = new WeakSet();
  const saveDraft = field => saved.set('draft:' + field.dataset.draft, field.value);
  // carried is what was typed while a composer's form was being replaced.
  let carried;

  whenRendered(() => {
    for (const field of $$('[data-draft]')) {
      if (restored.has(field)) continue;
      restored.add(field);
      field.value ||= (carried?.id === field.id && carried.value) || saved.get('draft:' + field.dataset.draft) || '';
      field.dispatchEvent(new Event('input'));
    }
    const zone = $('#when [name=zone]');
    if (zone && !restored.has(zone)) {
      restored.add(zone);
      zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
    }
  });
  on('input', '[data-draft]', (_, field) => saveDraft(field));

  // Choosing another kind of run draws its form anew, which must not put the run back in the default directory.
  let chosen;
  const settings = () => $$('.opener :is(.field > input, select, [type=checkbox])');
  on('click', '.opener .segments a', () => chosen = { form: $('.opener form'), fields: settings() });
  whenRendered(() => {
    if (!chosen || chosen.form.isConnected) return;
    for (const field of $('.opener form')?.id === chosen.form.id ? settings() : []) {
      const old = chosen.fields.find(other => other.name === field.name);
      if (old) Object.assign(field, { value: old.value, checked: old.checked });
    }
    chosen = null;
    $('#when')?.dispatchEvent(new Event('input'));
  });

  on('keydown', 'textarea', (event, field) => {
    const submits = 'enter' in field.dataset ? !event.shiftKey : event.ctrlKey || event.metaKey;
    if (event.key !== 'Enter' || !submits || composing(event)) return;
    event.preventDefault();
    if (field.value.trim() || !field.required) field.form.requestSubmit();
  });

  const refuse = (form, cause) => {
    const slot = form?.isConnected && $('[data-refusal]', form);
    if (slot) slot.textContent = cause;
    else toast(cause);
  };

  const accept = (form, sent) => {
    for (const field of $$('[data-draft]', form)) {
      const text = sent.get(field.name).replaceAll('\r\n', '\n');
      if (field.value.startsWith(text)) field.value = field.value.slice(text.length);
      carried = { id: field.id, value: field.value };
      setTimeout(() => carried = null);
      field.dispatchEvent(new Event('input'));
    }
    form.closest('[popover]')?.hidePopover();
    $('#toast').replaceChildren();
    $('[data-refusal]', form)?.replaceChildren();
  };

  document.addEventListener('htmx:after:request', event => {
    const { request, response, text, sourceElement } = event.detail.ctx;
    if (sourceElement.closest('#stream')) return;
    if (response.status === 401) {
      event.preventDefault();
      return location.reload();
    }
    const posted = request.method === 'POST';
    const form = posted && request.form;
    // A key is kept only while the outcome is unknown, so that sending again cannot make two turns.
    if (form?.elements?.key && response.status < 500) form.elements.key.value = randomKey();
    if (response.status < 400) return form && accept(form, request.body);
    if (posted || !text.startsWith('<main') || event.detail.ctx.target !== $('#main')) {
      event.preventDefault();
      refuse(form, causeIn(text) ?? (response.status < 500 ? text.slice(0, 300) : unreachable));
    }
  });
  document.addEventListener('htmx:error', ({ detail: { ctx } }) => {
    if (ctx?.request && !ctx.response && !ctx.sourceElement.closest('#stream')) refuse(ctx.request.form, unreachable);
  });

  // The command that does what the run's form would. Inside single quotes only the quote itself is special.
  const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
  on('input', '#p-composer', (_, { elements: { branch, prompt } }) => {
    if (!prompt) return;
    $('#p-command').textContent = `operator agent -r ${quoted(branch.value || '<branch-id>')} --prompt ${quoted(prompt.value || '<instruction>')}`;
  });

  on('click', '[data-copy]', async (_, button) => {
    const code = $('code', button.parentElement);
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch { // there is no clipboard API over plain HTTP
      const field = document.body.appendChild(document.createElement('textarea'));
      field.value = code.textContent;
      field.select();
      document.execCommand('copy');
      field.remove();
    }
    button.dataset.copy = 'done';
    setTimeout(() => button.dataset.copy = '', 1500);
  });

  on('toggle', '.dialog, .opener', (event, box) => {
    if (event.target === box && event.newState === 'open') $('[data-first], textarea, select, [popovertargetaction]', box)?.focus();
  });

  const closeMenus = event => {
    for (const menu of $$('.menu[open]')) {
      if (event.key || !$('summary', menu).contains(event.target)) setTimeout(() => menu.open = false);
      if (event.key) $('summary', menu).focus();
    }
  };
  document.addEventListener('click', closeMenus);
  document.addEventListener('keydown', event => { if (event.key === 'Escape') closeMenus(event); });
}
