// In a file of its own, as the content security policy allows no inline script.
const root = document.getElementById("api-docs");
SwaggerUIBundle({ domNode: root, url: root.dataset.schema, validatorUrl: null });
