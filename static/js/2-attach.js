// Attachments: picked, pasted or dropped files gather in the form's one file field.
{
  // Files belong to their form's draft, for as long as the tab is not reloaded.
  const forms = 'form:has([type=file])', kept = new Map();
  const nameOf = form => form.elements.prompt.dataset.draft;
  const filesOf = form => kept.get(nameOf(form)) ?? [];

  const hold = (form, files) => {
    const list = new DataTransfer();
    files.forEach(file => list.items.add(file));
    kept.set(nameOf(form), files);
    form.elements.attachment.files = list.files;
    $('.picked', form).replaceChildren(...files.map(file => Object.assign(document.createElement('button'), {
      type: 'button', className: 'small', textContent: file.name, ariaLabel: 'Remove ' + file.name,
      onclick() {
        hold(form, filesOf(form).filter(other => other !== file));
        form.dispatchEvent(new Event('input'));
        form.elements.prompt.focus();
      },
    })));
  };

  const add = (form, more) => {
    const { most, largest } = form.elements.attachment.dataset, files = [...filesOf(form)];
    let cause = '';
    for (const file of more) {
      if (file.size > largest) cause = `"${file.name}" is larger than the limit of 20 MiB for an attachment.`;
      else if (files.length >= most) cause = `A message takes at most ${most} attachments.`;
      else files.push(file);
    }
    complain($('[data-refusal]', form), cause);
    hold(form, files);
    form.dispatchEvent(new Event('input'));
  };

  const askAgain = (form, names) => names.length && complain($('[data-refusal]', form), `Not kept with this text: ${names.join(', ')}. Attach again what it needs.`);
  on('restored', forms, ({ detail: names }, form) => {
    hold(form, filesOf(form));
    askAgain(form, (names ?? []).filter(name => !filesOf(form).some(file => file.name === name)));
  });
  on('returned', forms, async ({ detail: { links } }, form) => {
    const load = async ({ href, dataset }) => {
      const response = await fetch(href);
      if (!response.ok) throw response;
      return new File([await response.blob()], dataset.attachment);
    };
    await Promise.all(links.map(load)).then(files => add(form, files), () => askAgain(form, links.map(link => link.dataset.attachment)));
  });

  on('change', '[type=file]', (_, field) => add(field.form, [...field.files]));
  on('paste', forms, (event, form) => {
    const { files, types } = event.clipboardData;
    // Office programs copy text together with a picture of it.
    if (!files.length || types.includes('text/plain') && types.includes('text/html')) return;
    event.preventDefault();
    add(form, files);
  });
  for (const type of ['dragover', 'drop']) on(type, `${forms}, .thread:has([type=file])`, (event, place) => {
    if (!event.dataTransfer.types.includes('Files')) return;
    event.preventDefault();
    if (type === 'drop') add($('[type=file]', place).form, event.dataTransfer.files);
  });

  // What was added while the message was on its way stays for the next.
  on('htmx:config:request', forms, (_, form) => form.sentFiles = filesOf(form));
  document.addEventListener('accepted', ({ detail: { form } }) => {
    if (form.sentFiles) hold(form, filesOf(form).filter(file => !form.sentFiles.includes(file)));
  });
}
