"""The word lists of the recipe "prints/1": folded to lower case, without apostrophes. Never edit them."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMBERS = _words("""
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand
    million billion trillion dozen
""")

# Dropped wherever they stand.
FILLERS = _words("please pls plz kindly just really actually basically um umm uh hmm lol")

# A swapped name takes its pronouns with it.
PRONOUNS = _words("he she him her his hers himself herself hes shes")

# They say little about the task, so they do not count towards a text's length.
GRAMMAR = _words("""
    a an the this that these those it its i im ive id me my we our us you your youre youd they them their
    he am is are was were be been being do does did doing have has had can could would will should may might
    to of in on at for with by from as about into and or but so if then than some any very much how
""")

SALUTES = _words("hi hello hey hiya heya howdy yo dear greetings hola bonjour salut hallo ciao namaste")

# A greeting ends, and a sign-off starts, at one of these words or at a punctuation mark.
COURTESIES = SALUTES | _words("""
    there morning afternoon evening tutor teacher professor sir madam miss everyone folks friend buddy
    thanks thank thx ty cheers regards sincerely bye goodbye sorry apologies excuse pardon appreciate
    appreciated grateful hope hoping help question ok okay alright oh well anyway btw me you
    gracias merci danke obrigado obrigada grazie adios
""")

# What greetings and sign-offs are made of. Only a run of them at either end of a message is dropped.
SMALL_TALK = (
    COURTESIES
    | GRAMMAR
    | _words("""
    good great nice lovely wonderful fine best kind warm warmly wishes many lot lots loads bunch ton advance
    again all today tonight tomorrow now soon later day night week weekend time quick quickly little bit small
    another more next last here heres bother bothering trouble disturb ask asking wondering wondered need
    needed want wanted like love get got give hand out going go goes see talk take taking care let know think
    look looking forward hearing reply patience assistance assist helping helpful homework stuck something
    thing moment minute sec possible mind yours truly team class guys mate coach finds message having
    buenos buenas dias días tardes muchas por favor beaucoup bitte guten tag morgen vielen dank
""")
)

# The same for scripts without spaces; dropped wherever they stand.
UNSPACED_SMALL_TALK = _words("""
    老师好 老师 老師 你好 您好 大家好 早上好 下午好 晚上好 哈喽 嗨 请问 請問 打扰一下 打扰了 不好意思 麻烦你了
    麻烦您了 非常感谢 谢谢你 谢谢您 谢谢 謝謝 感谢 多谢 再见 再見
    こんにちは こんばんは おはようございます すみません ありがとうございます ありがとう よろしくお願いします
    お願いします 안녕하세요 감사합니다 고맙습니다 สวัสดี ขอบคุณ ครับ ค่ะ
""")

UNSPACED_NAMES = _words("""
    小明 小红 小紅 小华 小華 小刚 小丽 小芳 小强 小军 小亮 小英 小兰 小李 小王 小张 小刘
    张三 李四 王五 太郎 花子 次郎
""")

# The word before one of these is a name, unless it is something's noun or a word of the lists above.
DEEDS = _words("""
    buys bought sells sold eats ate bakes baked spends spent earns earned saves saved pays paid owns says
    thinks believes wants wanted picks picked collects collected walks walked drives drove rides rode shares
    answered asks asked tells told plans decides decided claims claimed insists insisted
""")
# These mark a name only before a number: "Zuri has 3 pens", but not "water has mass".
DEEDS_WITH_A_NUMBER = _words("has had gets got gives gave makes made needs reads runs ran finds found scored")
STATES = _words("is was has had went took")
ASKED_DEEDS = _words("have get buy spend pay earn eat save sell")
TITLES = _words("mr mrs ms dr named friend classmate brother sister son daughter")
NOT_NAMES = (
    SMALL_TALK
    | PRONOUNS
    | _words("who what which when where why each every not also only still never always half both")
)
BEFORE_A_NOUN = _words("a an the each every this that my our your their its of #")
BEFORE_A_PLACE = BEFORE_A_NOUN | _words("in into on at about from")
# After these, a given name is what the question is about.
BEFORE_A_SUBJECT = _words("was about king queen saint wrote describe summarise summarize")

# Capitalised words are a person's name before "and I", in "is ... right", and as the owner of schoolwork.
AFTER_A_PUPIL = _words("right wrong correct mistaken")
SCHOOLWORK = _words("answer answers homework mistake error working teacher friend class recipe mum mom dad")
# In a word problem, they are a name before a verb and its object, and in "did ... find".
WORK = _words("make go run walk write say think score")
OBJECTS = _words("an the it them his her some")
