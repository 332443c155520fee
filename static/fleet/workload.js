// The slider and the number field are one control. Only the field is sent.
(() => {
  // Captured, so that the field is current before htmx reads the form.
  document.addEventListener("input", ({ target }) => {
    const [field, slider] = ["replicas", "replicas-slider"].map((id) => document.getElementById(id));
    if (target === slider) field.value = slider.value;
    else if (target === field && field.value !== "") slider.value = field.value;
  }, true);
})();
