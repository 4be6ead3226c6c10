-- What a person does in Neovim, on the file that is open. It writes what the editor was told to result.json.
-- To time a save, set PAUSE to the milliseconds that a person would take between two.
local result, published = {}, 0
local client = vim.lsp.start_client({
  cmd = { vim.env.PYTHON, "-m", "typedtensor", "lsp" },
  root_dir = vim.fn.getcwd(),
  handlers = {
    ["textDocument/publishDiagnostics"] = function(...)
      vim.lsp.handlers["textDocument/publishDiagnostics"](...)
      published = published + 1
    end,
  },
})

local function diagnostics_after(action)
  local before, start = published, vim.loop.hrtime()
  action()
  assert(vim.wait(60000, function() return published > before end, 10), "no diagnostics came")
  result.seconds = (vim.loop.hrtime() - start) / 1e9
  return vim.diagnostic.get(0)
end

local function ask(method, params)
  params.textDocument = vim.lsp.util.make_text_document_params()
  local answer = assert(vim.lsp.get_client_by_id(client).request_sync(method, params, 60000, vim.fn.bufnr()))
  return assert(not answer.err, vim.inspect(answer.err)) and answer.result or vim.NIL
end

local function hover_on(text)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search(text) > 0)
  return ask("textDocument/hover", vim.lsp.util.make_position_params())
end

local function hints()
  local all = { start = { line = 0, character = 0 }, ["end"] = { line = vim.fn.line("$"), character = 0 } }
  return ask("textDocument/inlayHint", { range = all })
end

local ok, problem = pcall(function()
  result.opened = diagnostics_after(function() vim.lsp.buf_attach_client(0, client) end)
  result.hints = hints()
  result.hover = { hover_on([[qkv(\zsx]]), hover_on([[qkv(x\zs)]]), hover_on([[\zsclass]]) }
  vim.api.nvim_buf_set_lines(0, 0, 0, false, { "# a new line" })
  vim.cmd([[%s/self.mix(y)/self.mix(x)/]])
  result.edited = hints()
  vim.wait(tonumber(vim.env.PAUSE or 0))
  result.saved = diagnostics_after(function() vim.cmd("write") end)
  vim.cmd([[%s/self.mix(x)/self.mix(y)/]])
  vim.wait(tonumber(vim.env.PAUSE or 0))
  result.mended = diagnostics_after(function() vim.cmd("write") end)
end)
result.problem = not ok and problem or vim.NIL
vim.fn.writefile({ vim.json.encode(result) }, "result.json")
vim.cmd("qall!")
